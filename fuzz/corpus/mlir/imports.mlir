module @llm {
  util.func public @decode_bs4$async(%arg0: !hal.buffer_view, %arg1: !hal.buffer_view, %arg2: !hal.buffer_view, %arg3: !hal.fence, %arg4: !hal.fence) -> !hal.buffer_view attributes {iree.abi.stub} {
    %0 = hal.tensor.import wait(%arg3) => %arg0 : !hal.buffer_view -> tensor<4x1xi64>
    %2 = hal.tensor.import wait(%arg3) => %arg2 : !hal.buffer_view -> tensor<?x3360xf16>{%1}
    %expanded = tensor.expand_shape %2 [[0], [1, 2, 3, 4, 5]] output_shape [%1, 3, 2, 5, 16, 7] : tensor<?x3360xf16> into tensor<?x3x2x5x16x7xf16>
    %9 = hal.tensor.export %8#1 : tensor<4x1x11xf16> -> !hal.buffer_view
    util.return %9 : !hal.buffer_view
  }
  util.func public @decode_bs4(%arg0: !hal.buffer_view, %arg1: !hal.buffer_view, %arg2: !hal.buffer_view) -> !hal.buffer_view attributes {iree.abi.stub} {
    util.return %0 : !hal.buffer_view
  }
}

{-#
  dialect_resources: {builtin: {mask: "0x04000000"}}
#-}
