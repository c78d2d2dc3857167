"""The model proxy: it holds the key, and puts a program's calls under the caps."""
