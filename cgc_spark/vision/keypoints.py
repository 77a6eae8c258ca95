"""Keypoint SIFT (Lowe 2004), by OpenCV with its default settings."""

import cv2
import numpy as np

from cgc_spark.vision.descriptors import WIDTH, Descriptors, Layout


def keypoint_sift(grey: np.ndarray, *, root: bool) -> Descriptors:
    sift = cv2.SIFT.create(0, 3, 0.04, 10, 1.6, cv2.CV_8U)
    keypoints, values = sift.detectAndCompute(grey, None)
    if not keypoints:
        values = np.empty((0, WIDTH), np.uint8)
    if root:
        shares = values / np.maximum(values.sum(axis=1, keepdims=True, dtype=np.float32), 1)
        values = np.minimum(np.rint(512 * np.sqrt(shares)), 255).astype(np.uint8)
    xy = np.asarray(cv2.KeyPoint.convert(keypoints), np.float32).reshape(-1, 2)
    return Descriptors(Layout(xy, *grey.shape), values)
