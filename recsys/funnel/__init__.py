"""Hard negatives: from a funnel log, or mined with a retriever and an early-fusion ranker."""
