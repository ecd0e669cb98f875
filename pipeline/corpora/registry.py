"""The corpus readers, by their name in `params.yaml`."""

from affectflow.pipeline.corpora.reader import Reader
from affectflow.registry import Registry

READERS: Registry[Reader] = Registry(
    "reader",
    "affectflow.pipeline.corpora.reader:Reader",
    {
        "mosi": "affectflow.pipeline.corpora.readers.mosi:Mosi",
        "mosei": "affectflow.pipeline.corpora.readers.mosei:Mosei",
        "iemocap": "affectflow.pipeline.corpora.readers.iemocap:Iemocap",
        "meld": "affectflow.pipeline.corpora.readers.meld:Meld",
        "msp_improv": "affectflow.pipeline.corpora.readers.msp_improv:MspImprov",
        "ch_sims": "affectflow.pipeline.corpora.readers.ch_sims:ChSims",
        "ch_sims_v2": "affectflow.pipeline.corpora.readers.ch_sims:ChSimsV2",
        "table": "affectflow.pipeline.corpora.readers.table.reader:Table",
        "mmsa_pickle": "affectflow.pipeline.corpora.readers.mmsa_pickle:MmsaPickle",
        "csd": "affectflow.pipeline.corpora.readers.csd:Csd",
    },
)
