"""Fields on the sphere: harmonics, exact quadrature, HEALPix, frames, the b_lm coupling and the FWHM metrics."""
