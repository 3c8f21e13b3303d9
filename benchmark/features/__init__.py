"""What methods take as input: openSMILE, pretrained encoders, supplied features and the face."""
