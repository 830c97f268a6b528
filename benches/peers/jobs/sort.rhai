let job = |x| sort(x);
