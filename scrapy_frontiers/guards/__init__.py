"""Guards against duplicate content and spider traps. They work with any scheduler."""
