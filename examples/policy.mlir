// force = -position - 2 * speed
func.func @main(%state: tensor<2xf32>) -> tensor<1xf32> {
  %gains = stablehlo.constant dense<[[-1.0, -2.0]]> : tensor<1x2xf32>
  %force = stablehlo.dot_general %gains, %state, contracting_dims = [1] x [0] : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1xf32>
  return %force : tensor<1xf32>
}
