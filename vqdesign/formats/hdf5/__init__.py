"""HDF5. Start at reader.py. Import these modules late, since they load h5py."""
