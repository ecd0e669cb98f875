"""Features that others extracted: MMSA's pickles and the CMU Multimodal SDK's .csd files."""
