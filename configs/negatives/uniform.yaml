# Every trained item is as likely.
uniform: 1.0
popularity: 0.0
in_batch: 0.0
