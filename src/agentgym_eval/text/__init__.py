"""Reading English: numbers, words and the phrases of a support conversation."""
