"""What every capability stands on: intake, dispatch, workers, the outbox and accounts."""
