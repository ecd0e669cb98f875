# The stages expand from params.yaml: one per corpus, extractor and method.
stages:
  fingerprint:
    cmd: affectflow stage fingerprint
    always_changed: true
    outs: [.affectflow/fingerprints]
  manifest:
    matrix: {corpus: "${corpora}"}
    cmd: affectflow stage manifest ${item.corpus}
    params: ["corpora.${item.corpus}"]
    deps: [".affectflow/fingerprints/corpora/${item.corpus}.json"]
    outs: ["data/${item.corpus}/manifest.parquet", "data/${item.corpus}/folds.parquet"]
  timing:
    matrix: {corpus: "${corpora}"}
    cmd: affectflow stage timing ${item.corpus}
    params: [timing]
    deps: [.affectflow/fingerprints/timing.json, "data/${item.corpus}/manifest.parquet"]
    outs: ["data/${item.corpus}/timing.parquet"]
  extract:
    matrix:
      corpus: ${corpora}
      extractor: ["${streams.text}", "${streams.audio}", "${streams.vision}"]
    cmd: affectflow stage extract ${item.corpus} ${item.extractor}
    params: ["extractors.${item.extractor}"]
    deps:
      - .affectflow/fingerprints/extractors/${item.extractor}.json
      - data/${item.corpus}/manifest.parquet
      - data/${item.corpus}/timing.parquet
    outs: ["data/${item.corpus}/features/${item.extractor}.parquet"]
  align:
    matrix: {corpus: "${corpora}"}
    cmd: affectflow stage align ${item.corpus}
    params: [streams, "corpora.${item.corpus}"]
    deps:
      - .affectflow/fingerprints/align.json
      - data/${item.corpus}/manifest.parquet
      - data/${item.corpus}/folds.parquet
      - data/${item.corpus}/timing.parquet
      - data/${item.corpus}/features/${streams.text}.parquet
      - data/${item.corpus}/features/${streams.audio}.parquet
      - data/${item.corpus}/features/${streams.vision}.parquet
    outs: ["data/${item.corpus}/aligned.parquet", "data/${item.corpus}/problems.parquet"]
  train:
    matrix: {corpus: "${corpora}", method: "${methods}"}
    cmd: affectflow stage train ${item.corpus} ${item.method}
    params: [train, "methods.${item.method}"]
    deps:
      - .affectflow/fingerprints/methods/${item.method}.json
      - data/${item.corpus}/aligned.parquet
      - data/${item.corpus}/folds.parquet
      - data/${item.corpus}/features/${streams.text}.parquet
      - data/${item.corpus}/features/${streams.audio}.parquet
      - data/${item.corpus}/features/${streams.vision}.parquet
    outs:
      - models/${item.corpus}/${item.method}
      - results/${item.corpus}/${item.method}/predictions.parquet
      - results/${item.corpus}/${item.method}/validation.parquet
      - results/${item.corpus}/${item.method}/trials.parquet
      - results/${item.corpus}/${item.method}/history.parquet
      - results/${item.corpus}/${item.method}/generated_labels.parquet
    metrics: ["results/${item.corpus}/${item.method}/metrics.json"]
    plots: ["results/${item.corpus}/${item.method}/curves"]
  report:
    cmd: affectflow stage report
    params: [corpora, methods]
    deps: [.affectflow/fingerprints/report.json, data, results]
    outs: [report]
