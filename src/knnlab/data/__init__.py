"""Reading and checking tables; simulators."""
