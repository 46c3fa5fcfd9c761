# Features as they are.
name: none
