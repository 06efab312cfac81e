/* Two calls of NVIDIA's driver, for a machine with a discrete card and then an integrated one. */
#pragma GCC visibility push(default)

int cuDeviceGet(int* device, int ordinal) {
  *device = 100 + ordinal;
  return ordinal < 2 ? 0 : 101; /* CUDA_ERROR_INVALID_DEVICE */
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 18 && device > 100; /* CU_DEVICE_ATTRIBUTE_INTEGRATED */
  return 0;
}

#pragma GCC visibility pop
