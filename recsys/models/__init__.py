"""Feature encoders, history encoders and the two towers."""
