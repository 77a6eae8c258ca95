"""Features of one codebook, converted for a classifier of another (Liao, Li and Du).

The source is the space of the features in hand (the paper's C_t), and the target is the
classifier's (C_s). Start at `plan.plan_transform`.
"""
