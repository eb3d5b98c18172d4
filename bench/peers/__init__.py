"""The sorters that qmsort is measured against. Each is a program that times itself."""
