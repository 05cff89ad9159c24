# Add to .gitlab-ci.yml, and replace REPOSITORY_URL and REVISION. The first run builds a wheel, and
# later ones find it in the cache. Findings appear as failed tests in the merge request.
kvcontract:
  image: python:3.11-bookworm
  variables:
    KVCONTRACT_URL: REPOSITORY_URL
    KVCONTRACT_REVISION: REVISION # a commit or a tag, as it names the cache
  cache:
    key: kvcontract-$KVCONTRACT_REVISION
    paths: [.kvcontract-wheel]
    when: always
  script:
    - |
      if ! ls .kvcontract-wheel/*.whl; then
        source=$(mktemp -d)
        git clone --quiet "$KVCONTRACT_URL" "$source"
        git -C "$source" checkout --quiet "$KVCONTRACT_REVISION"
        "$source/scripts/install-packages" build
        pip wheel --no-deps --wheel-dir .kvcontract-wheel "$source"
      fi
    - pip install .kvcontract-wheel/*.whl
    - kvcontract check model --runtime vllm --output kvcontract.xml -- --tensor-parallel-size 2
  artifacts:
    when: always
    reports:
      junit: kvcontract.xml
