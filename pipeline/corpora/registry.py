"""The corpus readers, by their name in `params.yaml`."""

from affectflow.pipeline.corpora.reader import Reader
from affectflow.registry import Registry

READERS: Registry[Reader] = Registry(
    "reader",
    "affectflow.pipeline.corpora.reader:Reader",
    {
        "mosi": "affectflow.pipeline.corpora.mosi:Mosi",
        "mosei": "affectflow.pipeline.corpora.mosei:Mosei",
        "iemocap": "affectflow.pipeline.corpora.iemocap:Iemocap",
        "meld": "affectflow.pipeline.corpora.meld:Meld",
        "msp_improv": "affectflow.pipeline.corpora.msp_improv:MspImprov",
        "table": "affectflow.pipeline.corpora.table:Table",
        "mmsa_pickle": "affectflow.pipeline.corpora.mmsa_pickle:MmsaPickle",
        "csd": "affectflow.pipeline.corpora.csd:Csd",
    },
)
