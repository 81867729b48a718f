"""The Faust app that folds events into sessions and the fleet."""
