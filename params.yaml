# An option that is left out takes its default. `affectflow check --options` prints them all.

# Add `split: grouped` for folds, or `max_missing` for the share of rows that may lack media.
corpora:
  demo:
    reader: table
    root: pipeline/demo/corpus
    bounds: [-3, 3]

# The extractor of each modality. `none` leaves it out.
streams:
  text: bert
  audio: egemaps
  vision: facemesh

# Only those named under `streams` are run.
extractors:
  none: {}
  bert: {kind: hf_text}
  egemaps: {kind: opensmile, set: eGeMAPSv02}
  compare: {kind: opensmile, set: ComParE_2016}
  functionals: {kind: opensmile, set: eGeMAPSv02, level: functionals}
  covarep: {kind: covarep}
  mfcc: {kind: librosa}
  wav2vec2: {kind: hf_audio}
  whisper: {kind: hf_audio, model: openai/whisper-base}
  facemesh: {kind: facemesh}
  openface: {kind: openface}
  face_embedding: {kind: hf_vision}
  published_text: {kind: published_text}
  published_audio: {kind: published_audio}
  published_vision: {kind: published_vision}

# Word times. For a language other than English, set `aligner: ctc`, `model` and `language`.
timing: {}

# The key names the results, so one kind can be listed twice. Options go beside `kind`.
methods:
  self_mm:
    kind: self_mm
    batch_size: 8
    accumulation: 1
    epochs: 8
  late_fusion:
    kind: late_fusion

# P1 leaves modalities out of all test rows, P2 and P3 out of some, and P4 erases steps.
train:
  seeds: [0]
  protocols: [P1]
