"""The collector: ingest, store, estimators, simulator, dashboard and command line."""
