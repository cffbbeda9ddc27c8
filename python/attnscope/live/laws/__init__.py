"""Tests what every correct Transformer obeys, whatever its layout. docs/python.md lists the laws."""
