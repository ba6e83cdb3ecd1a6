"""Object keypoints, learned from frames without labels, and the encoders that put them in front of an agent."""

PICTURE = "keypoints.png"

# The value of `algo` in a keypoint run's config. Stored runs hold these, so the classes stay where they are.
METHODS = {
    "transporter": "graphrl.keypoints.transporter:Transporter",
    "permakey": "graphrl.keypoints.permakey:PermaKey",
}
