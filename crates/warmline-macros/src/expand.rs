//! The code that the attribute writes.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Ident, LitStr, Type};

use crate::deferred::Deferred;
use crate::fields::{Entry, Format};
use crate::function::{Function, nameable};
use crate::options::{Event, Options};

pub(crate) fn instrument(options: &Options, function: Function) -> syn::Result<TokenStream> {
    let arguments = function.arguments();
    if let Some(constant) = function.signature.constness {
        return Err(Error::new(constant.span, "a `const fn` can't read a clock"));
    }
    if let Some(stranger) = options.skip.iter().find(|skipped| !arguments.contains(skipped)) {
        return Err(Error::new(
            stranger.span(),
            format!("`{stranger}` is not a parameter of this function"),
        ));
    }
    let krate = options.krate.as_ref().map_or_else(warmline_path, ToTokens::to_token_stream);
    let expansion = Expansion {
        options,
        function: function.signature.ident.unraw().to_string(),
        arguments,
        tracing: quote!(#krate::__macro::tracing),
        private: quote!(#krate::__macro),
    };

    let returned = Some(function.return_type());
    let body = if function.signature.asyncness.is_some() {
        expansion.body(&function.body, returned, Some(quote!(async move)))
    } else {
        let around_future = function.with_final_async_block(|block| {
            let (capture, statements) = (&block.capture, &block.block.stmts);
            expansion.body(
                &quote!(#(#statements)*),
                function.future_output(),
                Some(quote!(async #capture)),
            )
        });
        around_future.unwrap_or_else(|| match function.deferred() {
            Some(deferred) => expansion.deferred_body(&function.body, returned, deferred),
            None => expansion.body(&function.body, returned, None),
        })
    };

    let Function { attributes, visibility, signature, braces, .. } = function;
    let mut tokens = quote!(#(#attributes)* #visibility #signature);
    braces.surround(&mut tokens, |tokens| tokens.extend(body));
    Ok(tokens)
}

/// The first of our two crates that the caller depends on, under the name that it gave it.
pub(crate) fn warmline_path() -> TokenStream {
    let name = ["warmline", "warmline-core"].into_iter().find_map(|package| {
        match crate_name(package).ok()? {
            FoundCrate::Name(name) => Some(name),
            FoundCrate::Itself => Some(package.replace('-', "_")),
        }
    });
    let name = format_ident!("{}", name.as_deref().unwrap_or("warmline"));
    quote!(::#name)
}

struct Expansion<'a> {
    options: &'a Options,
    function: String,
    arguments: Vec<Ident>,
    private: TokenStream,
    tracing: TokenStream,
}

impl Expansion<'_> {
    fn is_start_up(&self) -> bool {
        self.options.load.is_some() || self.options.phase.is_some()
    }

    /// `asyncness` opens the block that an async body runs in.
    fn body(
        &self,
        body: &TokenStream,
        returned: Option<Type>,
        asyncness: Option<TokenStream>,
    ) -> TokenStream {
        let private = &self.private;
        let diverges = matches!(returned, Some(Type::Never(_)));
        let pin_type = pin_type(returned);
        let run = match asyncness {
            Some(asyncness) => {
                quote!(watch(::core::pin::pin!(#asyncness { #pin_type { #body } })).await)
            }
            None => quote!(run(move || { #pin_type { #body } })),
        };
        let (scope, timing) = (self.scope(), self.timing());
        let (events, ending) =
            (self.events(&quote!(&__warmline_result)), self.ending(&quote!(&__warmline_result)));
        let result =
            if diverges { quote!(match __warmline_result {}) } else { quote!(__warmline_result) };
        quote! {
            let mut __warmline_call = #private::Call::new(#scope, #timing);
            let __warmline_result = __warmline_call.#run;
            #events
            __warmline_call.finish(#ending);
            #result
        }
    }

    /// The body of a function whose call goes on in the future or stream that it returns.
    fn deferred_body(
        &self,
        body: &TokenStream,
        returned: Option<Type>,
        Deferred { is_stream, is_boxed, value }: Deferred,
    ) -> TokenStream {
        let (private, pin_type) = (&self.private, pin_type(returned));
        let (scope, timing) = (self.scope(), self.timing());
        let result = quote!(__warmline_result);
        let (events, ending) = (self.events(&result), self.ending(&result));
        let through = if is_stream { quote!(through_stream) } else { quote!(through_future) };
        let value = value.map_or(quote!(_), |value| nameable(value).into_token_stream());
        let boxed = is_boxed.then(|| quote!(::std::boxed::Box::pin));
        quote! {
            let mut __warmline_call = #private::Call::new(#scope, #timing);
            let __warmline_work = __warmline_call.run(move || { #pin_type { #body } });
            let __warmline_work = __warmline_call.#through(
                __warmline_work,
                |__warmline_call, #result: &#value| { #events #ending },
            );
            #boxed(__warmline_work)
        }
    }

    /// The expression for the call's `Ending`. `result` is a reference to what the function gave.
    fn ending(&self, result: &TokenStream) -> TokenStream {
        let private = &self.private;
        let with_reason = self.is_start_up() || self.options.err.is_some();
        quote!({
            use #private::probe::{
                DebugResult as _, DisplayResult as _, ErrorResult as _, NotAResult as _,
                OtherResult as _,
            };
            (&&&&&#private::probe::Probe(#result)).__warmline_ending(#with_reason)
        })
    }

    fn level(&self) -> TokenStream {
        let tracing = &self.tracing;
        self.options
            .level
            .as_ref()
            .map_or(quote!(#tracing::Level::INFO), |level| level.tokens(tracing))
    }

    fn target(&self) -> TokenStream {
        self.options
            .target
            .as_ref()
            .map_or(quote!(::core::module_path!()), ToTokens::to_token_stream)
    }

    fn scope(&self) -> TokenStream {
        let Self { options, function, tracing, .. } = self;
        if options.given("no_span").is_some() {
            return quote!(());
        }
        let (names, values): (Vec<_>, Vec<_>) = self.fields().into_iter().unzip();
        let name = match (&options.name, &options.phase, &options.load) {
            (Some(name), ..) => quote!(#name),
            (_, Some(phase), _) => quote!(#phase),
            (_, _, Some(_)) => quote!("model.load"),
            _ => quote!(#function),
        };
        let (level, target) = (self.level(), self.target());
        let (scope, span) = if self.is_start_up() {
            (self.guard(&name, &names), quote!(__warmline_scope.span()))
        } else {
            let parent = options.parent.iter();
            let span = quote!(#tracing::span!(target: #target, #(parent: #parent,)* #level, #name #(, #names = #values)*));
            (span, quote!(__warmline_scope))
        };
        let late_fields = self.is_start_up().then(|| quote!(#(#span.record(#names, &#values);)*));
        let causes = options.follows_from.iter();
        quote!({
            let __warmline_scope = #scope;
            #late_fields
            #(for __warmline_cause in #causes { #span.follows_from(__warmline_cause); })*
            __warmline_scope
        })
    }

    fn guard(&self, name: &TokenStream, fields: &[LitStr]) -> TokenStream {
        let Self { options, private, .. } = self;
        let (level, target) = (self.level(), self.target());
        let (marker, begin, subject, parent) = match (&options.load, &options.phase) {
            (Some(model), _) => {
                let model = quote_spanned!(model.span()=> &#model);
                ("warmline.load", quote!(load), model, quote!(Given(::core::option::Option::None)))
            }
            (_, phase) => ("warmline.phase", quote!(phase), quote!(#phase), quote!(Current)),
        };
        let parent = options
            .parent
            .as_ref()
            .map_or(parent, |parent| quote!(Given(::core::convert::Into::into(#parent))));
        quote! {
            #private::Call::#begin(
                #private::startup_site!(#name, #target, #level, [#marker #(, #fields)*]),
                #subject,
                #private::Parent::#parent,
            )
        }
    }

    /// The span's fields, each with an expression of a `tracing::Value`.
    fn fields(&self) -> Vec<(LitStr, TokenStream)> {
        let Self { options, tracing, .. } = self;
        let mut fields = Vec::new();
        if options.given("args").is_some() {
            for argument in self.arguments.iter().filter(|argument| !options.skips(argument)) {
                let name = argument.unraw().to_string();
                if !options.fields.iter().any(|field| field.name.value() == name) {
                    fields.push((
                        LitStr::new(&name, argument.span()),
                        self.value(Format::Debug, argument),
                    ));
                }
            }
        }
        for Entry { name, format, value, path } in &options.fields {
            let is_argument = path.first().is_some_and(|first| {
                path.len() == 1 && self.arguments.contains(first) && !options.skips(first)
            });
            fields.push((
                name.clone(),
                match (value, format) {
                    (Some(value), _) => self.value(*format, value),
                    (None, Format::Value) if is_argument => self.value(Format::Debug, path),
                    (None, Format::Value) => quote!(#tracing::field::Empty),
                    (None, _) => self.value(*format, path),
                },
            ));
        }
        fields
    }

    fn value(&self, format: Format, value: &impl ToTokens) -> TokenStream {
        let tracing = &self.tracing;
        let borrowed = borrow(value);
        match format {
            Format::Value => borrowed,
            Format::Display => quote!(#tracing::field::display(#borrowed)),
            Format::Debug => quote!(#tracing::field::debug(#borrowed)),
        }
    }

    fn timing(&self) -> TokenStream {
        let Self { options, private, .. } = self;
        if self.is_start_up() && options.metric.is_none() {
            return quote!(#private::Timing::NONE);
        }
        let function = options.name.as_ref().map_or(
            quote!(::core::any::type_name_of_val(&__warmline_function)),
            ToTokens::to_token_stream,
        );
        let metric = match &options.metric {
            Some(metric) => quote!(::core::option::Option::Some(#metric)),
            None => quote!(::core::option::Option::None),
        };
        let names = options.labels.iter().map(|label| &label.name);
        let values = options.labels.iter().map(|Entry { format, value, path, .. }| {
            let value = value.as_ref().map_or_else(|| borrow(path), borrow);
            let method = Ident::new("__warmline_label", value.span());
            match format {
                Format::Debug => quote!(&::std::format!("{:?}", #value)),
                _ => quote!(&(&&#private::probe::Probe(#value)).#method()),
            }
        });
        quote!({
            use #private::probe::{DisplayLabel as _, TextLabel as _};
            fn __warmline_function() -> &'static str {
                #function
            }
            static __WARMLINE_SITE: #private::Site = #private::Site::new(__warmline_function, #metric, &[#(#names),*]);
            __WARMLINE_SITE.start(&[#(#values,)* "ok"])
        })
    }

    fn events(&self, result: &TokenStream) -> Option<TokenStream> {
        let Self { options, tracing, private, .. } = self;
        let event = |event: &Event, field: &str, usual_format, usual_level| {
            let level = event.level.as_ref().map_or(usual_level, |level| level.tokens(tracing));
            let mut value =
                self.value(event.format.unwrap_or(usual_format), &quote!(__warmline_value));
            if self.is_start_up() {
                // A download's error quotes its signed URL, and any layer may export this event.
                let text = quote!(#private::redacted(&::std::format!("{:?}", #value)));
                value = quote!(#tracing::field::display(#text));
            }
            let target = self.target();
            quote!(#tracing::event!(target: #target, #level, { #field = #value }))
        };
        let ret = options.ret.as_ref().map(|ret| event(ret, "return", Format::Debug, self.level()));
        let err = options
            .err
            .as_ref()
            .map(|err| event(err, "error", Format::Display, quote!(#tracing::Level::ERROR)));
        let arms = match (ret, err) {
            (None, None) => return None,
            (ret, None) => quote!(__warmline_value => { #ret }),
            (ret, err) => {
                // On a function that returns no `Result`, the compiler then points at `err`.
                let at = options.given("err").map_or(Span::call_site(), Ident::span);
                let failed = quote_spanned!(at=> ::core::result::Result::Err(__warmline_value));
                let succeeded =
                    ret.map(|ret| quote!(::core::result::Result::Ok(__warmline_value) => { #ret }));
                quote!(#failed => { #err } #succeeded _ => {})
            }
        };
        Some(quote!(__warmline_call.run(|| match #result { #arms });))
    }
}

/// An unreachable `return` that fixes the body's type. A closure or an async block takes its type
/// from its first `return`, and `?` needs it.
fn pin_type(returned: Option<Type>) -> Option<TokenStream> {
    let returned = nameable(returned?);
    Some(quote! {
        if let ::core::option::Option::Some(__warmline_never) = ::core::option::Option::None::<#returned> {
            return __warmline_never;
        }
    })
}

/// `&(value)`, placed at the value so that errors point there, and hidden from lints.
fn borrow(value: &impl ToTokens) -> TokenStream {
    quote_spanned!(Span::call_site().located_at(value.span())=> &(#value))
}
