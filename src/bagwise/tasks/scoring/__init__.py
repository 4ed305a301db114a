"""The statistics of each task: a model's answers for each bag, and the measures of those."""
