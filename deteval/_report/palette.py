"""The colours of the page, of drawn images and of the charts."""

# Okabe and Ito's colours, which are distinguishable with every common kind of colour blindness.
# Their yellow is left out, because a thin yellow line cannot be seen on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK, MUTED, FAINT = "#222222", "#8A8A8A", "#E3E3E3"
