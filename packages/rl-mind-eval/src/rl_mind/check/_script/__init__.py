"""Running an unedited script or notebook, in a process made for the purpose."""
