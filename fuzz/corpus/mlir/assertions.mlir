module attributes {stream.affinity.default = #hal.device.affinity<@d>} {
  hal.executable private @dispatch_0 {
    builtin.module {
      func.func @inner() {
      }
    }
  }
  util.func public @decode_bs4(%arg0: !hal.buffer_view) -> (!hal.buffer_view, !hal.buffer_view) {
    hal.buffer_view.assert<%arg0 : !hal.buffer_view> message("tensor") shape([%0, %c3360_1]) type(%element_type_bf16_2) encoding(%dense_row_major)
    %view = hal.buffer_view.create buffer(%buffer : !hal.buffer)[%c0, %c88] shape([%c4, %c1, %c11]) type(%element_type_f16) encoding(%dense_row_major) : !hal.buffer_view
    %7 = stream.tensor.export on(#hal.device.affinity<@d>) %6 : tensor<4x1x11xi64> in !stream.resource<external>{%c352} -> !hal.buffer_view
    util.return %view, %7 : !hal.buffer_view, !hal.buffer_view
  }
}
