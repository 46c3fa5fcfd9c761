"""Works out what each column holds."""
