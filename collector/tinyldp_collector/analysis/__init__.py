"""From a store to an answer: versions, time ranges, trends and differences."""
