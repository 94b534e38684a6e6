question: Is carrying on from the selected weights as good as training again?
part: test
variants:
  from_scratch: {release.refit_from: scratch}
  stale: {release.refit: false}
