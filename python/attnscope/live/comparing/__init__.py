"""Sets a model beside its reference, and finds the first step whose numbers differ. Start reading at `walk`."""
