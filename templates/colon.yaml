format: 1
template: colon
title: Who should get which treatment? The colon cancer trial
note: >-
  A real randomised trial (Laurie and others, 1989; Moertel and others, 1990), from the colon data
  of R's survival package.
