//! `from_yaml!`: a struct for each metric of a file, whose fields are its labels.

use std::collections::HashMap;
use std::path::Path;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Error, Ident, LitStr, Token};
use warmline_declarations::{Declaration, Declarations, Kind, Section, decode, read_file};

use crate::expand::warmline_path;

mod keyword {
    syn::custom_keyword!(text);
}

pub(crate) struct Input {
    /// A path, or else the YAML itself.
    literal: LitStr,
    is_text: bool,
    warmline: TokenStream,
}

impl Parse for Input {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let is_text = input.parse::<Option<keyword::text>>()?.is_some();
        if is_text {
            input.parse::<Token![=]>()?;
        }
        let (literal, mut warmline) = (input.parse()?, warmline_path());
        if input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
            input.parse::<Token![crate]>()?;
            input.parse::<Token![=]>()?;
            let path: syn::Path = input.parse()?;
            warmline = quote!(#path);
        }
        Ok(Self { literal, is_text, warmline })
    }
}

pub(crate) fn expand(Input { literal, is_text, warmline }: Input) -> syn::Result<TokenStream> {
    let refuse = |message: String| Error::new(literal.span(), message);
    let mut items = TokenStream::new();
    let (bytes, file) = if is_text {
        (literal.value().into_bytes(), "text".into())
    } else {
        let package = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
        let (file, path) = (literal.value(), Path::new(&package).join(literal.value()));
        let unreadable =
            |error| format!("cannot read {file}, from the folder of Cargo.toml: {error}");
        let bytes = read_file(&path).map_err(|error| refuse(unreadable(error)))?;
        // `include_bytes!` makes cargo rebuild when the file changes.
        let path = path.to_string_lossy();
        items.extend(quote!(
            const _: &[u8] = ::core::include_bytes!(#path);
        ));
        (bytes, file)
    };
    let declarations = Declarations::valid(&bytes, &file).map_err(refuse)?;
    let text = decode(&bytes).map_err(refuse)?;
    items.extend(quote! {
        /// The metrics file that this module was made from.
        #[allow(dead_code, unreachable_pub)]
        pub const YAML: &str = #text;
    });

    let mut owners = HashMap::from([("YAML".to_owned(), "YAML")]);
    for metric in &declarations.metrics {
        let name = type_name(&metric.name);
        if let Some(other) = owners.insert(name.to_string(), &metric.name) {
            let what = format!("`{other}` and `{}` would both be `{name}` in Rust", metric.name);
            return Err(refuse(format!("{file}: {what}; rename one of them")));
        }
        let fields = field_names(metric).map_err(|what| refuse(format!("{file}: {what}")))?;
        items.extend(handle(metric, &name, &fields, &warmline));
    }
    Ok(items)
}

fn handle(
    metric: &Declaration,
    name: &Ident,
    fields: &[Ident],
    warmline: &TokenStream,
) -> TokenStream {
    let Declaration { name: metric_name, unit, kind, dimensions, .. } = metric;
    let (series, verb, effect) = match kind {
        Kind::Counter => ("Counter", "add", "Adds `value`, which must not be negative."),
        Kind::UpDownCounter => ("UpDownCounter", "add", "Adds `value`, which may be negative."),
        Kind::Gauge => ("Gauge", "set", "Replaces the value."),
        Kind::Histogram => ("Histogram", "record", "Records one value."),
    };
    let [series, verb, constructor] =
        [series, verb, kind.key()].map(|word| format_ident!("{word}"));
    let (metrics, count) = (quote!(#warmline::metrics), fields.len());

    let mut declared =
        quote!(#metrics::Static::#constructor(#metric_name, #unit, [#(#dimensions),*]));
    declared.extend(metric.description.as_ref().map(|text| quote!(.description(#text))));
    declared.extend(metric.buckets.as_ref().map(|bounds| quote!(.buckets(&[#(#bounds),*]))));
    declared.extend(metric.max_series.map(|limit| quote!(.max_series(#limit))));
    if metric.section != Section::Plain {
        let section = format_ident!("{}", format!("{:?}", metric.section));
        declared.extend(quote!(.in_section(#warmline::__macro::Section::#section)));
    }

    let help = metric.description.as_ref().map(|text| format!("{}\n\n", as_markdown(text)));
    let about = format!("{}The {kind} `{metric_name}`, in `{unit}`.", help.unwrap_or_default());
    let field_docs = dimensions.iter().map(|dimension| format!("The label `{dimension}`."));
    let (definition, any, fixed) = if fields.is_empty() {
        (quote!(#name;), quote!(#name), quote!(#name))
    } else {
        let fields = quote!({ #(#[doc = #field_docs] pub #fields: &'a str,)* });
        (quote!(#name<'a> #fields), quote!(#name<'_>), quote!(#name<'static>))
    };
    let labels = quote!([#(self.#fields),*]);
    let timer = (*kind == Kind::Histogram).then(|| {
        quote! {
            /// Starts a timer that records when it is dropped.
            pub fn start_timer(self) -> #metrics::Timer {
                __METRIC.start_timer(#labels)
            }
        }
    });
    quote! {
        #[doc = #about]
        #[derive(Clone, Copy, Debug)]
        #[must_use = "this only names a series; call a method to record to it"]
        #[allow(dead_code, unreachable_pub)]
        pub struct #definition

        #[allow(dead_code, unreachable_pub, clippy::approx_constant)]
        const _: () = {
            static __METRIC: #metrics::Static<#metrics::#series, #count> = #declared;

            impl #any {
                #[doc = #effect]
                #[inline]
                pub fn #verb(self, value: impl #metrics::Value) {
                    __METRIC.#verb(#labels, value);
                }

                /// This series, to keep and record to with no lookup. It is `None` until warmline
                /// is set up.
                pub fn series(self) -> ::core::option::Option<#metrics::#series> {
                    __METRIC.family().map(|family| family.with(#labels))
                }

                #timer
            }

            impl #fixed {
                /// This series, to keep in a `static` and record to with no lookup.
                pub const fn as_static(self) -> #metrics::StaticSeries<#metrics::#series, #count> {
                    __METRIC.with(#labels)
                }
            }
        };
    }
}

/// Help text is plain, and must not become a link or a doctest.
fn as_markdown(text: &str) -> String {
    let mut markdown = String::new();
    for word in text.split_whitespace() {
        for character in word.chars() {
            if "\\`*_[]<>#~".contains(character) {
                markdown.push('\\');
            }
            markdown.push(character);
        }
        markdown.push(' ');
    }
    markdown.trim_end().into()
}

/// The words of `decode.duration`, `batch_size` or `ModelName`.
fn words(name: &str) -> Vec<String> {
    let (mut words, mut before) = (Vec::<String>::new(), '_');
    for character in name.chars() {
        let begins_a_word = !before.is_ascii_alphanumeric()
            || (before.is_ascii_lowercase() && character.is_ascii_uppercase());
        match words.last_mut() {
            _ if !character.is_ascii_alphanumeric() => {}
            Some(word) if !begins_a_word => word.push(character),
            _ => words.push(character.into()),
        }
        before = character;
    }
    words
}

fn type_name(metric: &str) -> Ident {
    let capitalised = |word: String| word[..1].to_ascii_uppercase() + &word[1..];
    identifier(&String::from_iter(words(metric).into_iter().map(capitalised)))
}

fn field_names(metric: &Declaration) -> Result<Vec<Ident>, String> {
    let mut fields = Vec::new();
    for dimension in &metric.dimensions {
        let field = identifier(&words(dimension).join("_").to_ascii_lowercase());
        if fields.contains(&field) {
            let name = &metric.name;
            return Err(format!(
                "two dimensions of `{name}` would be `{field}` in Rust; rename one"
            ));
        }
        fields.push(field);
    }
    Ok(fields)
}

/// `name`, or what is nearest to it where Rust doesn't allow that.
fn identifier(name: &str) -> Ident {
    let choices = [name.into(), format!("r#{name}"), format!("{name}_")];
    // syn takes `gen`, which is a keyword since the 2024 edition.
    let mut allowed = choices.iter().filter(|choice| *choice != "gen");
    let fallback = || Ident::new(&format!("_{name}_"), Span::call_site());
    allowed.find_map(|choice| syn::parse_str(choice).ok()).unwrap_or_else(fallback)
}
