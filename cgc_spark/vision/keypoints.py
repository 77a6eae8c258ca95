"""Keypoint SIFT (Lowe 2004), by OpenCV with its default settings."""

import cv2
import numpy as np

from cgc_spark.vision.descriptors import WIDTH, Descriptors, Layout


def keypoint_sift(grey: np.ndarray, *, root: bool) -> Descriptors:
    keypoints, values = cv2.SIFT.create().detectAndCompute(grey, None)
    if not keypoints:
        values = np.empty((0, WIDTH), np.float32)
    if root:
        shares = values / np.maximum(values.sum(axis=1, keepdims=True), 1)
        values = np.minimum(np.rint(512 * np.sqrt(shares)), 255)
    xy = np.asarray(cv2.KeyPoint.convert(keypoints), np.float32).reshape(-1, 2)
    return Descriptors(Layout(xy, *grey.shape), values.astype(np.uint8))
