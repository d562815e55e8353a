"""PAEF's five dimensions, as plain functions and as windows over many runs.

The paper's tables match its toolkit (mukund1985/llm-eval-toolkit), whose formulas differ from its equations.
We follow the equations, and the flags come out the same:

- Table 4 prints cascade scores of 0.906, 0.462, 0.464 and 0.350, taking off a flat 0.3. Half the illusion
  gives 0.906, 0.325, 0.321 and 0.281.
- Table 3 prints tool scores of 0.94, 0.65, 0.32 and 0.11: the success rate less half the partial rate.
  Equation 6, with no correlation, gives 0.96, 0.78, 0.60 and 0.42.
- Table 2 prints entropies of 0.900, 0.973 and 0.867 for windows 3 to 5. It divides by the labels still
  present, which hides the collapse. With the baseline's labels they are 0.625, 0.675 and 0.318.
- Table 5 prints attribution scores of 0.907, 0.357 and 0.901, by Pearson. Equation 11 says Spearman, which
  gives 1.0, 0.2 and 0.9.

Where the paper is silent or cannot be meant as printed:

- Equation 1 takes a step's descendants and not every later step: a parallel branch does not rest on it.
- Equation 5's "degradation" is the baseline's quality less the bucket's, so that slow and worse is positive.
- Equation 9 counts repeats in the last 20 runs. The whole window's count, over 20, can exceed 1.
- Diversity's pass mark is half the baseline's. The toolkit's 0.5 is out of reach for 20 labels in 100 runs.
- Agreement needs a threshold and has none, so we take 0.9.
"""
