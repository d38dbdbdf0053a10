"""The bundled domains, written on the public API alone."""
