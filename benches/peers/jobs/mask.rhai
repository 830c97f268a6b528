let job = |x| x[x < 0.5];
