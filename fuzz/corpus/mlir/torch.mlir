#map = affine_map<(d0) -> (d0)>
module @llm {
  util.global private @k {note = "}"} = #stream.parameter.named<"model"::"blk.0.attn_k.weight"> : tensor<35x40xf16>
  util.global private @k$1 = #stream.parameter.named<"model"::"blk.0.attn_k.weight"> : tensor<35x40xf16>
  func.func @prefill_bs4(%arg0: !torch.vtensor<[4,?],si64> {iree.abi.affinity = #hal.device.promise<@d>}, %arg1: !torch.tensor<[?,3360],f8E4M3FNUZ>) -> (!torch.vtensor<[4,?,11],f16>, !torch.vtensor<[4,?,11],si64>) attributes {torch.assume_strict_symbolic_shapes} {
    torch.bind_symbolic_shape %arg0, [%1], affine_map<()[s0] -> (4, s0 * 16)> : !torch.vtensor<[4,?],si64>
    %2 = torch.aten.view %0, %9 : !torch.vtensor<[?,3360],f8E4M3FNUZ>, !torch.list<int> -> !torch.vtensor<[?,6,560],f8E4M3FNUZ>
    %3 = torch.aten.view %0, %8 : !torch.vtensor<[?,3360],f8E4M3FNUZ>, !torch.list<int> -> !torch.vtensor<[?,3,2,5,16,7],f8E4M3FNUZ>
    return %4, %5 : !torch.vtensor<[4,?,11],f16>, !torch.vtensor<[4,?,11],si64>
  }
  util.func private @gather(%arg0: tensor<?xf16>) -> tensor<?xf16> {
    util.return %arg0 : tensor<?xf16>  // {
  }
}
