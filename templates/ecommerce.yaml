format: 1
template: retention
dataset: ecommerce
title: What CDNOW's customers were worth
note: >-
  Real orders, in US dollars, from the CDNOW sample of 1997-98. Source: Fader and Hardie,
  "Forecasting Repeat Sales at CDNOW: A Case Study", Interfaces 31 (2001).
customer: customer
date: date
value: amount
currency: $
by: cohort
