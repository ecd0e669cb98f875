# split: standard, or grouped for folds. max_missing: the share of rows that may lack media.
corpora:
  demo:
    reader: table
    root: pipeline/demo/corpus
    split: standard
    folds: null
    encoding: null
    target: null
    bounds: [-3.0, 3.0]
    face: largest
    columns: {}
    ignore_columns: []
    split_values: {}
    time_unit: null
    shared_clips: false
    blank_means: {}
    max_missing: 0.05
    transcribe: null

# The extractor of each modality. `none` leaves it out.
streams:
  text: bert
  audio: egemaps
  vision: facemesh

# Only those named under `streams` are run.
extractors:
  none: {}
  bert: {kind: hf_text, model: google-bert/bert-base-uncased, revision: null, layer: -1}
  egemaps: {kind: opensmile, set: eGeMAPSv02}
  compare: {kind: opensmile, set: ComParE_2016}
  covarep: {kind: covarep, quirks: false}
  mfcc: {kind: librosa, features: [mfcc, pitch, energy], n_mfcc: 20, n_mels: 40, deltas: 2, min_pitch: 65.0, max_pitch: 600.0}
  wav2vec2: {kind: hf_audio, model: facebook/wav2vec2-base-960h, revision: null, layers: all, combine: mean}
  facemesh: {kind: facemesh, fps: 25.0, model_dir: null, landmarks: false}
  openface: {kind: openface, fps: 25.0, model_dir: null, binary: FeatureExtraction, csv_dir: null, landmarks: false, au_static: true, time_limit: 60.0}
  face_embedding: {kind: hf_vision, fps: 5.0, model_dir: null, model: facebook/dinov2-small, revision: null, pooling: model}
  published_text: {kind: published_text}
  published_audio: {kind: published_audio}
  published_vision: {kind: published_vision}

# Word times: hmm, or ctc, which also takes what hmm cannot align or doubts.
timing:
  model: facebook/wav2vec2-base-960h
  revision: null
  language: en
  aligner: hmm

# The key names the run, so one kind can be listed twice. A null follows the corpus.
methods:
  self_mm:
    kind: self_mm
    epochs: 8
    batch_size: 8
    learning_rate: 0.001
    weight_decay: null
    patience: 8
    criterion: weighted_f1
    modality_dropout: 0.0
    step_erasure: false
    fine_tune: true
    text_learning_rate: 5e-05
    text_weight_decay: 0.001
    audio_width: 16
    vision_width: 32
    audio_learning_rate: 0.005
    vision_learning_rate: null
    audio_weight_decay: null
    vision_weight_decay: null
    accumulation: 1
    distance: plain
    fusion_head_width: 128
    text_head_width: 32
    audio_head_width: 16
    vision_head_width: 32
    fusion_dropout: null
    text_dropout: null
    audio_dropout: null
    vision_dropout: 0.0
  late_fusion:
    kind: late_fusion
    epochs: 40
    batch_size: 32
    learning_rate: 0.001
    weight_decay: 0.0
    patience: 8
    criterion: weighted_f1
    modality_dropout: 0.0
    step_erasure: false
    text_width: 64
    audio_width: 32
    vision_width: 32
    fusion_width: 128
    dropout: 0.2
    text_dropout: null

# streams: words, or frames for each extractor's own rate.
# protocols: P1 leaves modalities out of all test rows, P2 and P3 out of some, and P4 erases steps.
train:
  seeds: [0]
  streams: words
  protocols: [P1]
  rates: null
  train_under: null
  precision: auto
