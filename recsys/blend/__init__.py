"""What orders the candidates that the sources propose."""
