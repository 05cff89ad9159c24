FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
COPY . $SRC/kvcontract
WORKDIR $SRC/kvcontract
RUN scripts/install-packages build
COPY .clusterfuzzlite/build.sh $SRC/
