def backoff(first, attempts):
    """The waits before each retry. Each is twice the one before."""
    return [first * 2**attempt for attempt in range(attempts)]
