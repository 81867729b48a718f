"""The tally: pure values and folds, with no Kafka, file or clock."""
