"""Programs for a user's Python. They are compiled into kvcontract, and need only NumPy."""
