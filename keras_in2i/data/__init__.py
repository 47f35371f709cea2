"""Files, raw units, settings, sampling and scores. Nothing here imports Keras."""
