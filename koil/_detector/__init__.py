"""The `Detector`: from records and late labels to alerts and their reasons."""
