name: vllm
detect:
  - 'vLLM (?:API )?server'
  - '\((?:APIServer|EngineCore\w*|VllmWorker\w*|Worker_[A-Z]\w+) (?:rank=|pid=)'
  - 'Automatically detected platform'
  - 'Initializing an? (?:V\d )?LLM engine'
  - 'non-default args: '
  - 'Starting to load model'
  - 'Avg prompt throughput'
  - '(?:vllm(?: serve)?|api_server\.py): error: '
prefix:
  - '(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) +(?:(?<year>\d{4})-)?(?<month>\d\d)-(?<day>\d\d) (?<hour>\d\d):(?<minute>\d\d):(?<second>\d\d)(?<fraction>[.,]\d+)?(?: \S+:\d+\])?'
  # FlashInfer's logger.
  - '(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d) (?<hour>\d\d):(?<minute>\d\d):(?<second>\d\d)(?<fraction>,\d+) - (?:[A-Z]+ - )?\S+ - flashinfer\.jit:'
  - '\([\w =]+ pid=\d+\) '
rank:
  - '\(Worker_(?<rank>\w+) pid'
  - '\(VllmWorker (?:rank=)?(?<rank>\w+) pid'
  - '\((?:VllmWorkerProcess|RayWorkerWrapper) pid=(?<rank>\d+)'
  - '\(EngineCore_(?<rank>DP\d+) pid'
# The name that requests use comes first, and the path on disk last.
model:
  - 'served_model_name''?(?:: |=)\[''(?<model>[^'']+)'
  - 'replace model_id \[(?<model>[^\]]+)'
  - 'non-default args: .*?''model(?:_tag)?'': ''(?<model>[^'']+)'
  - '(?:█  model +|, serving model )(?<model>\S+)'
  - 'with config: .*served_model_name=(?<model>[^,)]+)'
  - 'with config: model=''(?<model>[^'']+)'
  - 'Starting to load model (?<model>\S+?)\.\.\.'
version:
  - 'vLLM (?:API )?server version (?<version>[^\s,]+)'
  - '█  version (?<version>\S+)'
  - 'LLM engine \(v(?<version>[^)]+)'

# With the end of the logger's prefix, as a logged prompt may have the same words.
start:
  - '\d\] vLLM API server version'
  - '\d\] vLLM server version'
  - '█  version '
  # The `LLM` class has no banner.
  - '(?:^|\d\] )non-default args: '
  # In JSON.
  - '^(?:\S+: )?vLLM (?:API )?server version'
early: 'Automatically detected platform'
late: ['Finished server process', 'Application shutdown complete']
# Any uvicorn prints the same ready lines, so these show that the next is vLLM's own.
before_ready:
  - &listening '(?:^|\d\] )Starting vLLM (?:API )?server (?:\d+ )?on (?:http|unix)'
  - 'Available routes are'
  - &llm-class 'llm\.py:\d+\] Supported[_ ]tasks: '
  - &dynamo 'Worker for \S+ has been initialized'
ready: ['Application startup complete', 'Uvicorn running on', *llm-class, *dynamo]
not_ready: '\[Errno \d+\] error while attempting to bind'
# A node that only runs engines, or one of Dynamo's workers.
headless: ['engine\(s\) in headless mode', "'headless': True", 'dynamo(?:_runtime::|\.vllm)']
serving:
  - 'HTTP/1\.1" 200'
  - 'Avg prompt throughput'
  - '\d\] (?:Received|Added) request '
  - '(?:Adding requests|Rendering prompts|Processed prompts): '
  - 'Shutting down FastAPI HTTP server'
failed:
  - 'EngineCore failed to start'
  - 'WorkerProc (?:failed to start|initialization failed)'
  - 'Engine core initialization failed'
  - 'Engine process failed to start'
  - '(?:vllm(?: serve)?|api_server\.py): error: '
  # The outermost frame of a traceback, so the server itself is going down.
  - 'sys\.exit\(main\(\)\)'
  - 'in _run_module_as_main'
  - '!!! Segfault encountered'
cancelled: 'KeyboardInterrupt'
causes:
  - 'To serve at least one request'
  - 'No available memory for the cache blocks'
  - 'Free memory on device \S* ?\S+ GiB\) on startup is less'
  - 'OutOfMemoryError: '
  - '(?<reason>Value error, .*?)(?: \[type=.*)?$'
harmless: ['\bWARNING ', '\wWarning: ']

steps:
  - name: start workers
    phase: boot
    optional: true
    begin: 'Initializing an? (?:V\d )?LLM engine'
    end: &load-begins ['Starting to load model', 'Loading model from scratch']

  - name: load model
    phase: device_load
    per_rank: true
    begin: *load-begins
    end:
      - 'Model loading took (?<gib>[\d.]+) Gi?B (?:memory )?and (?<seconds>[\d.]+) s'
      - 'Loading model weights took (?<gib>[\d.]+) GB'
      # On a CPU, no line says that the model has loaded. One of these is the worker's next.
      - &cpu-compiles 'Warming up model for the compilation'
      - '(?:Explicitly|Auto) set \(\S+\) GiB for KV cache'
  - name: build model
    phase: device_load
    within: load model
    per_rank: true
    optional: true
    end: 'Initializing model took (?<seconds>[\d.]+) s'
  # Not per rank: one downloads under a lock, and the others wait for it.
  - name: download
    phase: download
    within: load model
    optional: true
    end: 'Time spent downloading weights for \S+ (?<seconds>[\d.]+) s'
    # The same line follows a look at a full cache, which takes a second or so.
    miss: 'Time spent downloading weights for \S+ \d{2,}'
  - name: read weights
    phase: device_load
    within: load model
    per_rank: true
    optional: true
    end: 'Loading weights took (?<seconds>[\d.]+) s'
    facts: 'Filesystem type for checkpoints: (?<filesystem>\S+)\. Checkpoint size: (?<bytes>[\d.]+ \w+)'

  - name: init engine
    phase: warmup
    completes: true
    begin: ['Model loading took', 'Loading model weights took', *cpu-compiles]
    end:
      - 'init engine \([^)]*\) took (?<seconds>[\d.]+) ?s'
      # Before 0.6.5 the end has no line of its own, and this one follows it.
      - 'as PROMETHEUS_MULTIPROC_DIR'
  - name: profile encoder
    phase: warmup
    within: init engine
    per_rank: true
    optional: true
    until_next: true
    begin: 'Encoder cache will be initialized'
    end: &profiled ['Available KV cache memory', 'Profiling CUDA graph memory']
  - name: torch.compile
    phase: compile
    within: init engine
    per_rank: true
    optional: true
    begin: ['Starting torch\.compile', 'Dynamo bytecode transform time: (?<seconds>[\d.]+) s']
    end:
      - 'torch\.compile took (?<seconds>[\d.]+) s'
      # This figure sums some parts and leaves out loading the cache, so the timestamps decide.
      - 'torch\.compile takes (?<stated_seconds>[\d.]+) s'
    hit: 'Directly load'
    miss: ['Compiling a graph for', 'Cache the graph of']
    facts: &rejected 'Compiling model again due to a load failure from .*?, reason: (?<cache_rejected>.+)'
  - name: Dynamo
    phase: compile
    within: torch.compile
    per_rank: true
    optional: true
    end: 'Dynamo bytecode transform time: (?<seconds>[\d.]+) s'
  - name: Inductor
    phase: compile
    within: torch.compile
    per_rank: true
    optional: true
    end: 'Compiling a graph for .* takes (?<seconds>[\d.]+) s'
  - name: read cached graphs
    phase: compile
    within: torch.compile
    per_rank: true
    optional: true
    end: 'Directly load the compiled graph.* took (?<seconds>[\d.]+) s'
  - name: save graphs
    phase: compile
    within: torch.compile
    per_rank: true
    optional: true
    end: 'saved AOT compiled function'
  - name: compile for the CPU
    phase: compile
    within: init engine
    per_rank: true
    optional: true
    begin: *cpu-compiles
    end: ['Warming up done', 'saved AOT compiled function', 'Directly load AOT']
    hit: 'Directly load'
    miss: 'saved AOT compiled function'
    facts: *rejected
  - name: profile run
    phase: warmup
    within: init engine
    per_rank: true
    optional: true
    end: ['Initial profiling/warmup run took (?<seconds>[\d.]+) s', 'Memory profiling takes (?<seconds>[\d.]+) s']
  - name: profile memory
    phase: warmup
    within: init engine
    per_rank: true
    optional: true
    end: *profiled
  - name: trial graphs
    phase: compile
    within: init engine
    per_rank: true
    optional: true
    begin: 'Profiling CUDA graph memory'
    end: 'Estimated CUDA graph memory'
  - name: JIT kernels
    phase: compile
    within: init engine
    per_rank: true
    optional: true
    begin: 'JIT kernel warmup starting'
    end: 'JIT kernel warmup finished in (?<seconds>[\d.]+) ?s'
  - name: DeepGEMM
    phase: compile
    within: init engine
    optional: true
    begin: 'DeepG(?:EMM|emm)\S* warmup[^:]*: +0%'
    end: 'DeepG(?:EMM|emm)\S* warmup[^:]*: 100%[^\[]*\[(?<seconds>[\d:]+)<'
  - name: autotune
    phase: compile
    within: init engine
    per_rank: true
    optional: true
    begin: 'Autotuning process starts'
    end: 'Autotuning process ends'
  - name: warm up attention
    phase: warmup
    within: init engine
    per_rank: true
    optional: true
    until_next: true
    begin: 'Warming up FlashInfer attention'
    end: ['Skipping CuTeDSL warmup', 'Kernel JIT monitor activated']
  - name: capture graphs
    phase: compile
    within: init engine
    per_rank: true
    optional: true
    begin: ['Capturing the model for CUDA graphs', 'Capturing cudagraphs for', 'Capturing CUDA graph[^:]*: +0%']
    end: 'Graph capturing finished in (?<seconds>[\d.]+) s'
  - name: warm up kernels
    phase: warmup
    within: init engine
    per_rank: true
    optional: true
    end: 'Kernel JIT monitor activated'

  - name: start API server
    phase: readiness
    begin:
      - 'init engine \('
      - 'Supported[_ ]tasks: '
      - *listening
      - 'Available routes are'
  # Since 0.35 this may run while the engine loads.
  - name: multimodal warm-up
    phase: warmup
    within: start API server
    optional: true
    end: 'ulti-modal warmup completed in (?<seconds>[\d.]+) ?s'

  - name: wake up
    phase: device_load
    own_load: true
    # These two begin at the logger's prefix, as a logged prompt may have the same words.
    end: '^(?:[^\]]*\] |vllm\S*: )?It took (?<seconds>[\d.]+) seconds to wake up(?: tags (?<tags>.*[\]}]))?'
  - name: reload weights
    phase: device_load
    own_load: true
    begin: '^(?:[^\]]*\] |vllm\S*: )?Reloading weights inplace'
    end: 'Reloading and processing weights took (?<seconds>[\d.]+) s'

hints:
  - step: boot
    over: 20s
    unless: ['HF_HUB_OFFLINE is True', '(?:''model'': |[( ]model=)''[/.]']
    say: this is imports and the model's configuration; check that Python's packages are on a local disk with their .pyc files, and set HF_HUB_OFFLINE=1 if the model is cached
    risk: offline, a file that is not in the cache can't be fetched
  - step: boot
    over: 20s
    say: this is imports and the model's configuration; check that Python's packages are on a local disk with their .pyc files. On one GPU, `vllm snapshot` (0.35) restores an engine that has started
    risk: the image grows, and a snapshot fits one kind of GPU
  - step: start workers
    over: 20s
    say: each worker imports PyTorch again and joins the others; check that Python's packages are on a local disk
    risk: the image grows
  - step: download
    over: 10s
    say: keep HF_HOME on a volume that outlives the pod, so that the weights are fetched once
    risk: the copy takes disk space
  - step: read weights
    over: 30s
    unless: 'load_format=(?:LoadFormat\.)?(?i:runai|fastsafetensors|tensorizer|ipc_cache)'
    say: put the weights on a faster disk, or read them in parallel with --load-format runai_streamer. For restarts on one node, `vllm preload` (0.35) keeps them on the GPU
    risk: many readers at once add to the storage's load
  - step: read weights
    over: 30s
    say: the loader is already a fast one, so put the weights on faster storage
    risk: faster storage costs more
  - step: torch.compile
    cache: miss
    say: &keep-cache the compile cache missed; keep VLLM_CACHE_ROOT (~/.cache/vllm) on a volume
    risk: it misses on another kind of GPU, or after an upgrade
  - step: Inductor
    say: *keep-cache
    risk: it misses on another kind of GPU, or after an upgrade
  - step: profile run
    over: 10s
    unless: '(?:Applying persisted|Saved) startup plan|Startup plan not applied'
    say: VLLM_ENABLE_STARTUP_PLAN=1 (0.35) saves the result of memory profiling for the next start; keep VLLM_CACHE_ROOT on a volume
    risk: the plan is wrong if other programs take more of the GPU
  - step: JIT kernels
    over: 10s
    say: these kernels are compiled on first use; keep ~/.cache on a volume, and run `vllm download-kernels` when you build the image
    risk: it misses on another kind of GPU, or after an upgrade
  - step: DeepGEMM
    over: 10s
    say: these kernels are compiled on first use; keep ~/.cache/vllm on a volume, or put that off with VLLM_DEEP_GEMM_WARMUP=skip
    risk: skipping it makes the first requests slow
  - step: capture graphs
    over: 10s
    unless: 'non-default args: .*''(?:max_cudagraph_capture_size'': \d|cudagraph_capture_sizes'': \[\d)'
    say: capture fewer sizes with cudagraph_capture_sizes, or none with --enforce-eager
    risk: decoding is slower at the sizes that are left out

fixes:
  - name: eager-safetensors
    program: vllm
    flags: [--safetensors-load-strategy, eager]
    unless: --load-format
    shortens: read weights
    risk: each file of weights is held in memory while it is read
  - name: no-aot-compile
    program: vllm
    env: VLLM_USE_AOT_COMPILE=0
    unless: --enforce-eager
    shortens: [torch.compile, compile for the CPU]
    risk: the model is traced again at every start
  - name: enforce-eager
    program: vllm
    flags: --enforce-eager
    shortens: compile
    risk: nothing is compiled, and no CUDA graph is captured
    price: slower decoding
