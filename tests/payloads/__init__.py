"""Small payloads in the shapes that the platforms send. Each function returns a fresh one."""
